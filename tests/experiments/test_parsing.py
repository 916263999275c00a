import pytest

from exactgym.experiments.parsing import read_value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("50", 50),
        (" 1e6 ", 1e6),
        ("1_000", 1000),
        ("False", False),
        ("equal-mean", "equal-mean"),
        ("0.25, .5,3/4", [0.25, 0.5, 0.75]),
        ("(94,99)", [94, 99]),
        ("[[1,2,3],[0,0,-6]]", [[1, 2, 3], [0, 0, -6]]),
        ("[1,2],[3]", [[1, 2], [3]]),
        ('{"a b": [1,2], c=[3]}', {"a b": [1, 2], "c": [3]}),
        ("uniform(0, 7),expon(scale=3.5)", ["uniform(0, 7)", "expon(scale=3.5)"]),
        ("[]", []),
    ],
)
def test_values_are_read_as_people_type_them(text, value):
    assert read_value(text) == value
