"""A record must behave as the frozen dataclass that it stands for."""

import inspect
import pickle
import random
from dataclasses import FrozenInstanceError, asdict, dataclass, field, replace

import pytest

from devbuddy.base.records import frozen
from devbuddy.events import TaskEnded

PLAIN = dataclass(frozen=True)


def define(parent, child):
    @parent
    class Parent:
        aside: bool = field(default=False, kw_only=True)

    @child
    class Child(Parent):
        first: int
        second: int = 2
        made: tuple = field(default_factory=tuple)
        hidden: int = field(default=0, repr=False, compare=False)

    return Child


def behaviour(kind, values, named):
    try:
        made = kind(*values, **named)
    except TypeError:
        return TypeError
    with pytest.raises(FrozenInstanceError):
        made.first = 1
    seen = repr(made), hash(made), list(vars(made).items()), asdict(made), kind.__match_args__
    others = kind(0), replace(made, hidden=9), replace(made, aside=9), define(frozen, frozen)(0)
    return seen, [made == other for other in others]


@pytest.mark.parametrize("child", [frozen, PLAIN])
def test_any_arguments_give_what_a_dataclass_gives(child):
    ours, real, chance = define(frozen, child), define(PLAIN, PLAIN), random.Random(1)
    names, refused = ["aside", "first", "second", "made", "hidden", "self"], 0
    for _ in range(300):
        values = chance.choices([0, 2], k=chance.randint(0, 5))
        named = dict.fromkeys(chance.sample(names, chance.randint(0, 2)), 0)
        found = behaviour(ours, values, named)
        assert found == behaviour(real, values, named)
        refused += found is TypeError
    assert 50 < refused < 250


def test_the_signature_names_the_fields():
    ours, real = (inspect.signature(define(how, how)).parameters for how in (frozen, PLAIN))
    assert list(ours) == list(real)
    assert [ours[name] == real[name] for name in ("first", "second", "aside")] == [True] * 3


def test_a_record_can_be_pickled():
    end = TaskEnded("done", "answer", aside=True)
    assert pickle.loads(pickle.dumps(end)) == end


def test_a_field_that_takes_no_argument_is_refused():
    with pytest.raises(TypeError, match="init=False"):
        frozen(type("Own", (), {"__annotations__": {"own": int}, "own": field(init=False)}))


def test_a_check_that_would_be_skipped_is_refused():
    with pytest.raises(TypeError, match="__post_init__"):
        frozen(type("Checked", (), {"__post_init__": print}))
