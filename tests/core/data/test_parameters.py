import numpy as np
import pytest

from q2_keystone_mst.core.data.parameters import check_boolean, check_choice, check_fraction, check_integer
from tests.helpers import assert_input_error


@pytest.mark.parametrize(
    ("check", "arguments", "valid_values", "invalid_values", "message"),
    [
        (check_choice, [("a", "b")], ["a", "b"], ["A", None, ["a"], np.array(["a", "b"])], "one of 'a', 'b'"),
        (check_boolean, [], [True, np.False_], [1, "no", None], "True or False"),
        (check_integer, [1, 5], [1, np.int64(5)], [0, 6, 2.0, True, "3", None], "from 1 to 5"),
        (check_integer, [], [0, 10**12], [-1], "at least 0"),
        (check_fraction, [], [0, 1, np.float32(0.5)], [-0.1, 1.1, np.nan, True, "0.5"], "[0, 1]"),
        (check_fraction, [False, False], [0.01], [0, 1], "(0, 1)"),
    ],
)
def test_error_names_the_parameter_value_and_domain(check, arguments, valid_values, invalid_values, message):
    for value in valid_values:
        check("option", value, *arguments)
    for value in invalid_values:
        with assert_input_error("`option`", repr(value), message):
            check("option", value, *arguments)
