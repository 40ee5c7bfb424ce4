"""Helpers that extract text from the HTML of a report."""

import re
from base64 import b64decode
from html import unescape
from xml.etree import ElementTree


def extract_section_titles(page):
    return re.findall("<h2>(.*?)</h2>", page)


def extract_figure_texts(page):
    """Return the contents of each figure's SVG text elements, keyed by the figure's alt text."""
    return {
        unescape(description): [text.text for text in ElementTree.fromstring(b64decode(svg)).findall(".//{*}text")]
        for svg, description in re.findall('base64,(.*?)" alt="(.*?)"', page)
    }
