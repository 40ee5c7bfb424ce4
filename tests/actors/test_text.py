"""Words, normalization and category hashes, which depend only on the frozen Unicode tables."""

import hashlib
import random
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pytest

from postprob_actors.text.categories import hash_categories, hash_category
from postprob_actors.text.normalization import MAX_CODE_POINTS_PER_BYTE, decompose_strings
from postprob_actors.text.packed_strings import PackedStrings
from postprob_actors.text.tokenizer import separate_words
from postprob_actors.text.unicode_tables import MAPPING_INDEX_SHIFT, load_unicode_tables
from postprob_primitives.hashing import hash_string

# A later interpreter assigns characters that the tables lack. Its only older database is that of Unicode 3.2.
COMPARABLE_DATABASE = unicodedata if unicodedata.unidata_version in ("14.0.0", "15.0.0") else unicodedata.ucd_3_2_0
ASSIGNED_CHARACTERS = [
    character
    for character in map(chr, range(0x30000))
    if COMPARABLE_DATABASE.category(character) not in ("Cn", "Cs", "Co")
]


def split_texts(texts):
    return [words.split() for words in separate_words(PackedStrings.from_python(texts)).to_python()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't PANIC: item_42, $3.50", "don t panic item_42 3 50"),
        ("Straße ΟΔΟΣ İstanbul", "strasse οδοσ istanbul"),
        ("किताब, कातिब", "किताब कातिब"),
        ("வணக்கம் مُحَمَّد", "வணக்கம் مُحَمَّد"),
        ("한국어 문장", "한국어 문장"),
        ("今天很好。好", "今天 天很 很好 好"),
        ("新iPhone15发布会", "新 iphone15 发布 布会"),
        ("データです", "デー ータ タで です"),
        ("ที่นี่ดี\u200bมาก", "ที่นี่ นี่ดี มา าก"),
        ("\uff21\uff22\uff11 ｶﾞｽ ﬁne", "ab1 ガス fine"),
        ("co\u00adoperate a\u2260b \u0301x", "cooperate a b x"),
        ("good👍🏽❤\ufe0fbrand™", "good 👍 ❤ brand ™"),
        ("\U00010d50\U00010d70 \U0002ebf0\U0002ebf1", "\U00010d50\U00010d70 \U0002ebf0\U0002ebf1"),  # Unicode 16, 15.1
        ("", ""),
    ],
)
def test_text_is_split_into_folded_words(text, expected):
    assert split_texts([text]) == [unicodedata.normalize("NFD", expected).split()]


def test_ascii_text_has_the_same_words_beside_other_scripts():
    rng = random.Random(0)
    texts = ["".join(map(chr, rng.choices(range(128), k=rng.randrange(30)))) for _ in range(300)]
    expected = [re.findall(r"\w+", text.lower()) for text in texts]
    assert split_texts(texts) == expected
    assert split_texts([*texts, "é"])[:-1] == expected


def test_decomposition_equals_nfd():
    rng = random.Random(0)
    marks = [character for character in ASSIGNED_CHARACTERS if unicodedata.combining(character)]
    texts = [" ".join(ASSIGNED_CHARACTERS), *("ệᾷ"[k % 2] + "".join(rng.choices(marks, k=4)) for k in range(2000))]
    expected = [unicodedata.normalize("NFD", text) for text in texts]
    assert decompose_strings(PackedStrings.from_python(texts)).to_python() == expected


def test_words_do_not_depend_on_normal_form_or_case():
    text = " ".join(f"a{character}b" for character in ASSIGNED_CHARACTERS if character.isalpha())
    variants = [text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text), text.casefold()]
    first, *others = split_texts(variants)
    assert all(words == first for words in others)


def test_tables_are_frozen():
    digest = hashlib.sha256(b"".join(table.astype("<i4").tobytes() for table in load_unicode_tables()))
    assert digest.hexdigest()[:16] == "7968874b3e6e83e7"


def test_scratch_space_bounds_the_expansion_of_every_character():
    properties, mappings = load_unicode_tables()

    def count_code_points(code_point):
        index = properties[code_point] >> MAPPING_INDEX_SHIFT
        targets = mappings[index + 1 : index + 1 + mappings[index]]
        return sum(map(count_code_points, targets)) if index else 1

    for code_point in np.flatnonzero(properties >> MAPPING_INDEX_SHIFT).tolist():
        assert count_code_points(code_point) <= MAX_CODE_POINTS_PER_BYTE * len(chr(code_point).encode())
    assert len(split_texts(["\ufdfa " * 50])[0]) == 200


def test_invalid_utf8_is_a_separator():
    texts = PackedStrings(b"a\xff\xff\xff\xffb\xef", np.array([0, 7]))
    assert separate_words(texts).to_python() == ["a b "]


CATEGORY_SPELLINGS = [
    ["1", "true", "TRUE", "+1", "1.0", "+1.00"],
    ["0", "false", "False", "+0", "0.0"],
    ["-20", "-20.0"],
    ["1.5", "+1.5"],
    ["caf\u00e9", "cafe\u0301"],
    ["\ud55c", "\u1112\u1161\u11ab"],
    *([text] for text in ("Caf\u00e9", "1.50", "007", "+007", "7", "+", "+1.", "+1a", "1.0.0", "truer", "10", "")),
]


def test_spellings_of_one_category_have_one_hash_and_no_other_category_has_it():
    hashes = [{hash_category(spelling, 3) for spelling in spellings} for spellings in CATEGORY_SPELLINGS]
    assert [len(group) for group in hashes] == [1] * len(hashes)
    assert len(set.union(*hashes)) == len(hashes)


def test_arrow_slice_has_the_hashes_of_single_categories():
    spellings = [None, *(spelling for spellings in CATEGORY_SPELLINGS for spelling in spellings)]
    expected = [hash_category(spelling, 3) for spelling in spellings]
    np.testing.assert_array_equal(hash_categories(pa.array(["skipped", *spellings])[1:], 3), expected)


def test_hash_of_ids_distinguishes_spellings():
    assert len({hash_string(text, 0) for text in ("1", "true", "+1", "caf\u00e9", "cafe\u0301")}) == 5
