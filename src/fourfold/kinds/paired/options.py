"""What a PairedCounter takes. Its command is `compare`, so `eval` has no switch for it."""

from fourfold.kinds.confusion.options import ConfusionOptions

OPTIONS = ConfusionOptions
