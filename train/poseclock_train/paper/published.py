"""The results that the paper reports on its test set."""

OPTIMIZER, ACTIVATION = "Adam", "LeakyReLU"  # of the paper's selected model
EPOCHS = 500

# The classes are in the order of the paper's tables.
CLASSES = (
    "back_lever",
    "front_lever",
    "human_flag",
    "iron_cross",
    "maltese",
    "none",
    "one_arm_front_lever",
    "one_arm_handstand",
    "planche",
    "v_sit",
)
TABLE_SHA256 = "4adec3915627cf06f7fd6b5f142c9325569813cc704f2c9f93137332da9a9f93"  # of its keypoints_dataset.csv

OPTIMIZER_ACCURACY = {"Adam": 0.7617, "RMSProp": 0.7472, "Adagrad": 0.6908, "SGD": 0.6861}  # section 5.1

# Table 3: training loss, accuracy, recall, precision and F1.
ACTIVATIONS = {
    "LeakyReLU": (0.008, 0.7617, 0.763, 0.784, 0.767),
    "ReLU": (0.008, 0.7615, 0.762, 0.782, 0.765),
    "Sigmoid": (0.110, 0.7617, 0.765, 0.768, 0.764),
    "Tanh": (0.007, 0.7449, 0.747, 0.779, 0.754),
    "SiLU": (0.029, 0.7469, 0.747, 0.777, 0.752),
}

F1 = dict(zip(CLASSES, (0.83, 0.74, 0.83, 0.91, 0.74, 0.63, 0.76, 0.64, 0.80, 0.88), strict=True))  # Table 4

# Table 2: mASF1, then each class's ASF1.
ASF1 = {
    segmenter: dict(zip(("mASF1", *CLASSES), row, strict=True))
    for segmenter, row in {
        "raw": (0.114, 0.081, 0.095, 0.080, 0.301, 0.073, 0.107, 0.074, 0.023, 0.152, 0.151),
        "heuristic": (0.631, 0.662, 0.640, 0.640, 0.772, 0.658, 0.425, 0.615, 0.466, 0.659, 0.772),
        "viterbi": (0.674, 0.723, 0.681, 0.641, 0.847, 0.713, 0.476, 0.658, 0.492, 0.714, 0.797),
    }.items()
}
