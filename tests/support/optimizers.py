"""The optimizers that need only a learning rate."""

NAMES = [
    "sgd",
    "sign_sgd",
    "adam",
    "nadam",
    "adamw",
    "nadamw",
    "amsgrad",
    "adamax",
    "adamaxw",
    "adabelief",
    "radam",
    "yogi",
    "lion",
    "lamb",
    "lars",
    "rmsprop",
    "adagrad",
    "adadelta",
    "adafactor",
]
