"""How figures and toys look. Each is drawn large on a grid of 100 units, then shrunk."""

from functools import cache

from PIL import Image, ImageDraw

Point = tuple[float, float]

INK = "#2b2d42"
SKIN = "#e3ac86"
STOOL = "#8a5a35"
WHITE = "#ffffff"

PIXELS_A_UNIT = 2
MARGIN = 20
"""Units of room around the grid, for hats and flags."""

ARMS: dict[str | None, tuple[Point, Point]] = {
    None: ((31, 60), (69, 60)),
    "kick": ((27, 52), (68, 56)),
    "fly": ((23, 4), (77, 4)),
    "beat": ((18, 38), (82, 38)),
    "wave": ((31, 60), (72, 22)),
}
"""Where the hands are, for each action."""


@cache
def figure(
    colour: str, posture: str, action: str | None, flag: str | None, size: int
) -> Image.Image:
    """A figure that would stand `size` pixels tall. `flag` is the colour of the one it waves."""
    pen = _Pen()
    _legs(pen, posture, action)
    if flag:
        pen.line(INK, 3, (72, 24), (72, -10))
        pen.polygon(flag, (72, -12), (102, -12), (102, 16), (72, 16))
    for shoulder, hand in zip(((41, 34), (59, 34)), ARMS[action], strict=True):
        pen.line(colour, 10, shoulder, hand)
        pen.disc(SKIN, 6, hand)
    if action == "wave" and not flag:
        pen.disc(INK, 13, (77, 13))
        pen.disc(WHITE, 10, (77, 13))
    pen.line(colour, 30, (50, 40), (50, 55))
    pen.disc(SKIN, 13, (50, 13))
    for eye in (45, 55):
        pen.disc(INK, 2, (eye, 13))
    if action == "beat":
        pen.polygon(INK, (39, -10), (61, -10), (61, 5), (39, 5))
        pen.line(INK, 5, (32, 5), (68, 5))
    return pen.shrunk(size)


@cache
def toy(name: str, colour: str, size: int) -> Image.Image:
    """A ball, kite, drum or pair of sticks, `size` pixels each way."""
    pen = _Pen()
    match name:
        case "ball":
            pen.disc(colour, 50, (50, 50))
            pen.disc(WHITE, 11, (34, 32))
        case "kite":
            pen.polygon(colour, (50, 0), (100, 42), (50, 100), (0, 42))
            pen.line(WHITE, 5, (50, 8), (50, 92))
            pen.line(WHITE, 5, (8, 42), (92, 42))
        case "drum":
            pen.polygon(colour, (4, 8), (96, 8), (96, 92), (4, 92))
            pen.line(WHITE, 6, (10, 22), (30, 78), (50, 22), (70, 78), (90, 22))
            for rim in (8, 92):
                pen.line(INK, 15, (8, rim), (92, rim))
        case "sticks":
            for tip, grip in ((19, 89), (81, 11)):
                pen.line(colour, 21, (tip, 19), (grip, 89))
                pen.disc(colour, 19, (tip, 19))
    return pen.shrunk(size)


def _legs(pen: "_Pen", posture: str, action: str | None) -> None:
    if posture == "sit":
        pen.polygon(STOOL, (22, 66), (78, 66), (78, 84), (22, 84))
        pen.line(INK, 10, (44, 66), (38, 70), (40, 80))
        pen.line(INK, 10, (56, 66), (62, 70), (60, 80))
        return
    pen.line(INK, 11, (43, 66), (41, 95))
    if action == "kick":
        pen.line(INK, 11, (57, 66), (82, 70))
        pen.line(INK, 17, (84, 70), (87, 57))
    else:
        pen.line(INK, 11, (57, 66), (59, 95))


class _Pen:
    """Draws in grid units on a clear canvas."""

    def __init__(self) -> None:
        self._canvas = Image.new("RGBA", ((100 + 2 * MARGIN) * PIXELS_A_UNIT,) * 2)
        self._draw = ImageDraw.Draw(self._canvas)

    def disc(self, colour: str, radius: float, centre: Point) -> None:
        self._draw.circle(_pixels(centre), radius * PIXELS_A_UNIT, colour)

    def line(self, colour: str, width: int, *points: Point) -> None:
        self._draw.line(list(map(_pixels, points)), colour, width * PIXELS_A_UNIT)
        for point in points:
            self.disc(colour, width / 2, point)

    def polygon(self, colour: str, *points: Point) -> None:
        self._draw.polygon(list(map(_pixels, points)), colour)

    def shrunk(self, size: int) -> Image.Image:
        """Cut to what was drawn, at `size` pixels to 100 units."""
        drawn = self._canvas.crop(self._canvas.getbbox())
        width, height = (round(side * size / (100 * PIXELS_A_UNIT)) for side in drawn.size)
        return drawn.resize((width, height), Image.Resampling.BOX)


def _pixels(point: Point) -> Point:
    return (point[0] + MARGIN) * PIXELS_A_UNIT, (point[1] + MARGIN) * PIXELS_A_UNIT
