"""Helpers for the tests of `scenestack.flow` and `scenestack.diagrams`."""

from xml.etree import ElementTree

from scenestack import flow
from scenestack.flow._edges import build_edges


def format_edges(target):
    """Return each edge of the flow diagram of `target` as "source request destination"."""
    return {
        " ".join(getattr(part, "id", part) for part in edge)
        for edge in build_edges(flow.read(target))
    }


def get_messages(target):
    """Return the message of each problem in `target`."""
    return [problem.message for problem in flow.check(target)]


def get_summaries(target):
    """Return the message of each problem in `target`, without the hint."""
    return [message.partition(";")[0] for message in get_messages(target)]


def format_problems(target):
    """Return each problem in `target` as the `check` command prints it."""
    return [str(problem) for problem in flow.check(target)]


def get_svg_texts(svg):
    """Return the contents of the text elements of the document `svg`."""
    elements = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return [element.text for element in elements]
