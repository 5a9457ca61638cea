"""Find out whether padding changes what a model returns."""

from keras_prep.check.padding import check_padding
from keras_prep.check.report import PaddingReport

__all__ = ["PaddingReport", "check_padding"]
