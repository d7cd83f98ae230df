"""Facts about HICO-DET (Chao et al., 2018) that not every layout of its labels holds."""

# fmt: off
VERBS_BY_OBJECT = {
    "airplane": "board direct exit fly inspect load ride sit_on wash",
    "bicycle": "carry hold inspect jump hop_on park push repair ride sit_on straddle walk wash",
    "bird": "chase feed hold pet release watch",
    "boat": "board drive exit inspect jump launch repair ride row sail sit_on stand_on tie wash",
    "bottle": "carry drink_with hold inspect lick open pour",
    "bus": "board direct drive exit inspect load ride sit_on wash wave",
    "car": "board direct drive hose inspect jump load park ride wash",
    "cat": "dry feed hold hug kiss pet scratch wash chase",
    "chair": "carry hold lie_on sit_on stand_on",
    "couch": "carry lie_on sit_on",
    "cow": "feed herd hold hug kiss lasso milk pet ride walk",
    "dining table": "clean eat_at sit_at",
    "dog": "carry dry feed groom hold hose hug inspect kiss pet run scratch straddle train walk "
           "wash chase",
    "horse": "feed groom hold hug jump kiss load hop_on pet race ride run straddle train walk "
             "wash",
    "motorcycle": "hold inspect jump hop_on park push race ride sit_on straddle turn walk wash",
    "person": "carry greet hold hug kiss stab tag teach lick",
    "potted plant": "carry hold hose",
    "sheep": "carry feed herd hold hug kiss pet ride shear walk wash",
    "train": "board drive exit load ride sit_on wash",
    "tv": "control repair watch",
    "apple": "buy cut eat hold inspect peel pick smell wash",
    "backpack": "carry hold inspect open wear",
    "banana": "buy carry cut eat hold inspect peel pick smell",
    "baseball bat": "break carry hold sign swing throw wield",
    "baseball glove": "hold wear",
    "bear": "feed hunt watch",
    "bed": "clean lie_on sit_on",
    "bench": "inspect lie_on sit_on",
    "book": "carry hold open read",
    "bowl": "hold stir wash lick",
    "broccoli": "cut eat hold smell stir wash",
    "cake": "blow carry cut eat hold light make pick_up",
    "carrot": "carry cook cut eat hold peel smell stir wash",
    "cell phone": "carry hold read repair talk_on text_on",
    "clock": "check hold repair set",
    "cup": "carry drink_with hold inspect pour sip smell fill wash",
    "donut": "buy carry eat hold make pick_up smell",
    "elephant": "feed hold hose hug kiss hop_on pet ride walk wash watch",
    "fire hydrant": "hug inspect open paint",
    "fork": "hold lift stick lick wash",
    "frisbee": "block catch hold spin throw",
    "giraffe": "feed kiss pet ride watch",
    "hair drier": "hold operate repair",
    "handbag": "carry hold inspect",
    "hot dog": "carry cook cut eat hold make",
    "keyboard": "carry clean hold type_on",
    "kite": "assemble carry fly hold inspect launch pull",
    "knife": "cut_with hold stick wash wield lick",
    "laptop": "hold open read repair type_on",
    "microwave": "clean open operate",
    "mouse": "control hold repair",
    "orange": "buy cut eat hold inspect peel pick squeeze wash",
    "oven": "clean hold inspect open repair operate",
    "parking meter": "check pay repair",
    "pizza": "buy carry cook cut eat hold make pick_up slide smell",
    "refrigerator": "clean hold move open",
    "remote": "hold point swing",
    "sandwich": "carry cook cut eat hold make",
    "scissors": "cut_with hold open",
    "sink": "clean repair wash",
    "skateboard": "carry flip grind hold jump pick_up ride sit_on stand_on",
    "skis": "adjust carry hold inspect jump pick_up repair ride stand_on wear",
    "snowboard": "adjust carry grind hold jump ride stand_on wear",
    "spoon": "hold lick wash sip",
    "sports ball": "block carry catch dribble hit hold inspect kick pick_up serve sign spin throw",
    "stop sign": "hold stand_under stop_at",
    "suitcase": "carry drag hold hug load open pack pick_up zip",
    "surfboard": "carry drag hold inspect jump lie_on load ride stand_on sit_on wash",
    "teddy bear": "carry hold hug kiss",
    "tennis racket": "carry hold inspect swing",
    "tie": "adjust cut hold inspect pull tie wear",
    "toaster": "hold operate repair",
    "toilet": "clean flush open repair sit_on stand_on wash",
    "toothbrush": "brush_with hold wash",
    "traffic light": "install repair stand_under stop_at",
    "truck": "direct drive inspect load repair ride sit_on wash",
    "umbrella": "carry hold lose open repair set stand_under",
    "vase": "hold make paint",
    "wine glass": "fill hold sip toast lick wash",
    "zebra": "feed hold pet watch",
}
"""In the order of the 600 classes. Each object's last is `no_interaction`, which is left out."""

RARE = (
    8, 22, 27, 44, 50, 55, 62, 63, 66, 70, 76, 77, 80, 83, 84, 90, 99, 100, 104, 107, 112, 127, 135,
    136, 149, 158, 165, 166, 168, 172, 179, 181, 184, 188, 189, 192, 195, 198, 205, 206, 214, 216,
    222, 227, 229, 238, 239, 254, 255, 257, 260, 261, 262, 274, 279, 280, 281, 286, 289, 292, 303,
    311, 315, 317, 325, 328, 333, 334, 345, 350, 351, 354, 358, 364, 379, 381, 389, 390, 391, 395,
    397, 398, 399, 401, 402, 403, 404, 405, 407, 410, 416, 418, 426, 427, 429, 431, 436, 439, 440,
    449, 451, 463, 469, 474, 482, 485, 498, 499, 504, 509, 514, 517, 520, 522, 526, 531, 535, 539,
    546, 547, 548, 549, 550, 551, 552, 555, 556, 560, 578, 580, 581, 586, 592, 593, 595, 596, 597,
    599,
)
"""The classes, counted from 0, that have under 10 training pairs."""

RARE_FIRST = (
    8, 22, 27, 44, 50, 55, 62, 66, 70, 76, 77, 80, 83, 84, 90, 99, 100, 104, 107, 127, 135, 136,
    149, 158, 168, 179, 181, 184, 188, 189, 192, 195, 198, 205, 206, 216, 222, 229, 238, 239, 254,
    255, 257, 260, 261, 262, 274, 279, 280, 281, 286, 289, 292, 303, 311, 315, 317, 325, 333, 334,
    345, 350, 351, 354, 358, 364, 379, 381, 389, 390, 391, 395, 397, 398, 399, 401, 402, 403, 405,
    407, 410, 416, 418, 427, 429, 436, 439, 440, 449, 463, 469, 474, 482, 485, 498, 499, 504, 509,
    517, 520, 522, 526, 531, 535, 539, 546, 547, 548, 552, 555, 556, 560, 581, 586, 592, 593, 595,
    596, 597, 599,
)
NON_RARE_FIRST = (
    6, 7, 9, 11, 18, 19, 20, 23, 25, 29, 38, 41, 42, 45, 48, 53, 54, 56, 60, 61, 64, 67, 73, 75, 89,
    91, 93, 94, 106, 110, 115, 131, 139, 140, 141, 146, 152, 153, 154, 155, 159, 162, 163, 169, 173,
    176, 185, 190, 191, 193, 197, 208, 212, 215, 218, 223, 226, 228, 230, 240, 245, 246, 248, 249,
    250, 266, 284, 294, 297, 304, 308, 312, 320, 323, 329, 337, 338, 340, 346, 370, 371, 374, 377,
    383, 385, 387, 417, 446, 455, 456, 457, 459, 461, 470, 471, 472, 478, 479, 480, 481, 483, 493,
    506, 508, 515, 516, 518, 529, 534, 544, 559, 566, 572, 575, 576, 577, 582, 583, 589, 594,
)
UNSEEN_OBJECTS = (
    "baseball bat", "clock", "dog", "elephant", "frisbee", "pizza", "refrigerator", "skateboard",
    "skis", "tennis racket", "toothbrush", "zebra",
)
UNSEEN_VERBS = (
    "block", "dribble", "feed", "herd", "hose", "inspect", "install", "move", "park", "ride",
    "sail", "scratch", "sign", "squeeze", "stab", "stop_at", "swing", "tag", "toast", "wear",
)

LAST_TEST_PHOTO = 9767
UNUSED_TEST_NUMBERS = (
    504, 508, 511, 543, 567, 602, 622, 633, 653, 665, 681, 690, 701, 726, 727, 787, 1078, 1106,
    1142, 1188, 1219, 1227, 1272, 1273, 1307, 1339, 1347, 1353, 1355, 1387, 1388, 1427, 1437, 1447,
    1683, 1716, 1728, 1779, 1783, 1815, 1833, 1936, 1939, 1944, 1997, 2017, 2020, 2318, 2365, 2414,
    2429, 2446, 2450, 2487, 2521, 2556, 2562, 2839, 2869, 2888, 2903, 2914, 2922, 2932, 2978, 2997,
    2999, 3008, 3016, 3115, 3116, 3141, 3193, 3489, 3524, 3532, 3605, 3617, 3666, 3669, 3720, 3724,
    4039, 4221, 4250, 4638, 4641, 4667, 4714, 4726, 4748, 4750, 4754, 4786, 4884, 5236, 5240, 5290,
    5300, 5324, 5356, 5738, 5739, 7215, 7429, 9061, 9062, 9063, 9064,
)
UNLABELLED_TEST_PHOTOS = (
    154, 166, 222, 375, 411, 674, 716, 796, 1118, 1408, 1495, 1507, 1619, 1649, 1713, 1819, 1853,
    1866, 1872, 2050, 2106, 2154, 2228, 2303, 2316, 2413, 2417, 2567, 2607, 2615, 3013, 3040, 3122,
    3204, 3247, 3270, 3297, 3719, 3775, 3867, 3894, 3901, 4112, 4115, 4317, 4376, 4412, 4452, 4586,
    4643, 4670, 4755, 4793, 4902, 4905, 4990, 5139, 5259, 5293, 5459, 5675, 5910, 5923, 5939, 5969,
    6012, 6140, 6301, 6607, 6743, 6747, 6754, 6768, 6815, 7041, 7047, 7219, 7448, 7554, 7715, 7902,
    7925, 7981, 8123, 8147, 8179, 8384, 8431, 8512, 8533, 8534, 8726, 9083, 9201, 9328, 9329, 9336,
    9342, 9364, 9376, 9379, 9460, 9461, 9471, 9519, 9520, 9521, 9531, 9609, 9716, 9717, 9718,
)
"""By the numbers in the photos' names. The PPDM layout leaves these out."""
# fmt: on
