"""The public interface is documented, and its examples run."""

import doctest
import inspect
import re

import pytest

import daskelm


def public():
    for name in daskelm.__all__:
        yield name, (thing := getattr(daskelm, name))
        for member in dir(thing) if inspect.isclass(thing) else ():
            found = inspect.getattr_static(thing, member)
            found = getattr(found, "fget", None) or getattr(found, "__func__", found)
            if member[0] != "_" and inspect.isfunction(found) and "daskelm" in found.__module__:
                yield f"{name}.{member}", found


PUBLIC = {thing: name for name, thing in public()}


def test_every_parameter_and_result_is_described():
    lacking = []
    for thing, name in PUBLIC.items():
        text, signature = inspect.cleandoc(thing.__doc__ or ""), inspect.signature(thing)
        section = re.search(r"^Parameters\n-+\n(.*?)(\n\n\w+\n-|\Z)", text, re.M | re.S)
        described = re.findall(r"^[^\s:][^:\n]*", section[1], re.M) if section else []
        words = {"self", "cls", *re.findall(r"\w+", " ".join(described))}
        lacking += [f"{name}({each})" for each in signature.parameters if each not in words]
        owner, _, member = name.partition(".")
        is_property = isinstance(getattr(getattr(daskelm, owner), member, None), property)
        gives_nothing = str(signature.return_annotation) == "None"
        returns = not (is_property or inspect.isclass(thing) or gives_nothing)
        if not text or (returns and "\nReturns\n" not in text):
            lacking.append(name)
    assert not lacking


@pytest.mark.parametrize("thing", [t for t in PUBLIC if ">>>" in (t.__doc__ or "")], ids=PUBLIC.get)
def test_an_example(thing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(thing.__doc__, {}, PUBLIC[thing], None, None)
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example).failed
