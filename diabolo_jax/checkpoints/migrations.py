"""How the names of format 1's tensors become today's. No number moves, so checkpoints need none."""

import re

RENAMES = {
    r"^(backbone|bifpn|class_head|box_head)/": r"detector/\1/",
    r"/filter/": "/depthwise/",
    r"^interaction/tower/": "features/tower/",
    r"^interaction/": "head/",
    r"/layout/": "/spatial/",
    r"/rounds/": "/layers/",
    r"/kinds/": "/supercategories/",
}


def current_name(name: str, format: int) -> str:
    for old, new in RENAMES.items() if format == 1 else ():
        name = re.sub(old, new, name)
    return name
