"""BlazePose's 33 landmarks. Pairs are (left, right)."""

NOSE = 0
EYES = (2, 5)
EARS = (7, 8)
MOUTH = (9, 10)
SHOULDERS = (11, 12)
ELBOWS = (13, 14)
WRISTS = (15, 16)
PINKIES = (17, 18)
INDEXES = (19, 20)
THUMBS = (21, 22)
HIPS = (23, 24)
KNEES = (25, 26)
ANKLES = (27, 28)
HEELS = (29, 30)
TOES = (31, 32)

TORSO = [*SHOULDERS, *HIPS]
BODY = [NOSE, *SHOULDERS, *ELBOWS, *WRISTS, *HIPS, *KNEES, *ANKLES]

# The index of each landmark after a horizontal flip.
MIRRORED = [NOSE, 4, 5, 6, 1, 2, 3, *(index + 1 if index % 2 else index - 1 for index in range(7, 33))]

_LIMBS = ((SHOULDERS, ELBOWS), (ELBOWS, WRISTS), (SHOULDERS, HIPS), (HIPS, KNEES), (KNEES, ANKLES), (ANKLES, TOES))
BONES = [SHOULDERS, HIPS, *((upper[side], lower[side]) for upper, lower in _LIMBS for side in (0, 1))]
