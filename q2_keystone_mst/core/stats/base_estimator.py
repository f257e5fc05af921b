"""The parameters that both estimators have: the device, the thread count and the random state."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from numbers import Integral

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_random_state

from ..compute import use_compute_resources
from ..data.parameters import check_choice, check_integer
from ..errors import format_ids
from ..notices import emit_warning

_MAX_SEED = 2**31 - 1


class TorchEstimator(BaseEstimator):
    """Base class of the estimators. A subclass sets these attributes, and extends `_check_parameters`."""

    device: str
    threads: int
    random_state: int | np.random.RandomState | None

    def _check_parameters(self) -> None:
        check_choice("device", self.device, ("auto", "cpu", "cuda"))
        check_integer("threads", self.threads, 0)
        if not isinstance(self.random_state, np.random.RandomState | None):
            check_integer("random_state", self.random_state, 0, _MAX_SEED)

    def _check_fitted(self) -> None:
        check_is_fitted(self)
        self._check_parameters()

    def _get_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(_MAX_SEED))

    def _use_resources(self) -> AbstractContextManager[torch.device]:
        return use_compute_resources(self.device, int(self.threads))

    def _warn_about_unsaved_parameters(self, names: Iterable[str], defaults: BaseEstimator) -> None:
        if unsaved := [name for name in names if getattr(self, name) != getattr(defaults, name)]:
            emit_warning(f"The model's files don't store the parameters {format_ids(unsaved)}. Pass them to `load`.")
