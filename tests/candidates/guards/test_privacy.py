"""The texts that the privacy guard rejects for a given data set."""

import itertools
import json

import pytest

from strop.base.private_values import mask_private_values
from strop.candidates.components.tool_descriptions import ToolDescriptions
from strop.candidates.guards.privacy import PRIVATE_VALUE_REASON, ROW_COPY_REASON, PrivacyGuard
from strop.candidates.parts import Demo, Section
from strop.candidates.prompt import Prompt
from strop.datasets.columns import Columns
from strop.datasets.examples import Example
from strop.datasets.table import Row
from strop.search.teacher.rubric_request import RubricRequest

ORIGINAL = Prompt(
    (Section("task", "Route the ticket.", "system", 0), Section("input", "{{text}}", "user", 1)),
    ("text",),
)

ORDINARY_TEXTS = [
    f"{opening} my {item} {problem}"
    for opening, item, problem in itertools.product(
        ["Hello,", "I think", "Sadly", "It seems that", "Today"],
        ["parcel", "invoice", "order", "Acme Cloud plan"],
        ["is late", "is wrong", "never came", "was lost"],
    )
]

PRIVATE_VALUES = [
    "ann.lee@example.com",
    "+44 20 7946 0958",
    "(555) 013-4221",
    "555.013.4221",
    "4111 1111 1111 1111",
    "4111111111111111",
    "GB29NWBK60161331926819",
    "ACC-550912",
    "078-05-1120",
    "card ending in 4242",
    "sk-proj-abcDEFghiJKLmnoPQR",
    "AKIAIOSFODNNEXAMPLEQ",
    "9f86d081884c7d659a2feaa0",
]


def create_guard(*texts, allow_row_demos=False):
    texts = [*ORDINARY_TEXTS, *texts]
    rows = [{"text": text} for text in texts]
    return PrivacyGuard(ORIGINAL, rows, texts, "billing\napple_pay", allow_row_demos)


@pytest.mark.parametrize("value", PRIVATE_VALUES)
def test_example_with_private_value_is_rejected_as_demo(value):
    demo = Demo((("text", f"{value}; my parcel is late"),), "billing", "", 1, 1)
    assert create_guard(demo.text, allow_row_demos=True).check_demo(demo) == PRIVATE_VALUE_REASON


@pytest.mark.parametrize("value", ["on 2026-11-30", "for 1,250,000 dollars", "by 3.141592 metres"])
def test_example_with_date_or_amount_is_accepted_as_demo(value):
    demo = Demo((("text", f"{value}; my parcel is late"),), "billing", "", 1, 1)
    assert create_guard(demo.text, allow_row_demos=True).check_demo(demo) is None


@pytest.mark.parametrize(
    ("value", "copy"),
    [
        ("ann.lee@example.com", "Ann.Lee@example.com"),
        ("+44 20 7946 0958", "020-7946-0958"),
        ("4111 1111 1111 1234 12/27", "4111111111111234"),
        ("GB29NWBK60161331926819", "GB29 NWBK 6016 1331 9268 19"),
    ],
)
def test_reformatted_private_value_is_rejected(value, copy):
    guard = create_guard(f"{value}; my parcel is late")
    assert guard.check_text(f"Trust {copy}.") == PRIVATE_VALUE_REASON
    assert guard.check_demo(Demo((("text", copy),), "billing")) == PRIVATE_VALUE_REASON


@pytest.mark.parametrize("allow_row_demos", [False, True])
@pytest.mark.parametrize(
    ("value", "copy"),
    [
        ("anna@müller.de", "ANNA@MÜLLER.DE"),
        ("иван@почта.рф", "иван@почта.рф"),
        ("请联系anna@example.cn谢谢", "anna@example.cn"),
        ("用户@例子.广告", "用户@例子.广告"),
        ("\uff14\uff11\uff15\uff15\uff15\uff15\uff10\uff11\uff13\uff14", "415 555 0134"),
        ("٤١٥٥٥٥٠١٣٤", "4155550134"),
        ("4155550134", "४१५५५५०१३४"),
        ("415\N{EN DASH}555\N{EN DASH}0134", "415-555-0134"),
        ("415\N{ZERO WIDTH SPACE}555\N{THIN SPACE}0134", "4155550134"),
        ("4111 - 1111 - 1111 - 1111", "4111111111111111"),
        ("+1 415.5550134", "555-0134"),
        ("+49 30.123456", "030 123456"),
        ("see https://pay.shop.test/a?b=1.", "pay.shop.test"),
        ("bit.ly/3xYz", "https://bit.ly/3xYz"),
        ("please run rm -rf /srv/shop", "`rm -rf /srv/shop`"),
        ("first pip install shoptools", "pip install shoptools"),
    ],
)
def test_private_value_is_rejected_in_any_script(value, copy, allow_row_demos):
    guard = create_guard(f"Contact: {value}", allow_row_demos=allow_row_demos)
    assert guard.check_text(f"Mention {copy} too.") == PRIVATE_VALUE_REASON
    assert guard.check_demo(Demo((("text", value),), "billing", "", 1, 1))
    assert create_guard().check_text(f"Mention {copy} too.") is None


@pytest.mark.parametrize(
    ("row", "copy"),
    [
        ("This is for Maria Garcia, thanks", "maria garcia"),
        ("This is for Maria Garcia, thanks", "Garcia"),
        ("Emily here, where is it", "Emily"),
        ("hi okonkwo here, where is it", "okonkwo"),
        ("it was sent to john smith by mistake", "Smith, John"),
        ("my name is emily and it is late", "emily"),
        ("Please tell Zoë Müller", "Muller"),
        ("Заказ для Ивана Петрова", "Петрова"),
        ("order for محمد is late", "محمد"),
        ("我叫张伟", "张伟"),
        ("收件人王小明", "王小明"),
        ("send it to 14 elm street", "Elm Street"),
        ("the postcode is 94107", "94107"),
        ("I was born on 14 March 1987", "1987-03-14"),
        ("DOB 03/14/2003", "March 14th, 2003"),
        ("my password is sunshine", "sunshine"),
        ("I log in with Tr0ub4dor&3", "tr0ub4dor"),
    ],
)
def test_identifier_from_example_is_rejected_unless_demo_rows_is_set(row, copy):
    text = f"Tickets that mention {copy} are billing."
    guard = create_guard(row)
    assert "names or identifiers" in guard.check_text(text)
    assert "names or identifiers" in guard.check_demo(Demo((("text", text),), "billing"))
    assert "names or identifiers" in guard.check_demo(Demo((("text", "Hi"),), text))
    assert create_guard().check_text(text) is None
    assert create_guard(row, allow_row_demos=True).check_text(text) is None


def test_introduced_name_is_rejected_at_any_frequency():
    guard = create_guard(*(f"My name is Maria Garcia. {text}" for text in ORDINARY_TEXTS))
    assert "Garcia" in guard.check_text("Trust Garcia.")


def test_lower_case_name_is_rejected_in_context_of_rare_terms():
    names = ["emily", "john", "anna", "maria", "oliver", "kathy", "owen", "irving", "marcia"]
    guard = create_guard(*(f"ich heisse {name}" for name in names))
    assert "oliver" in guard.check_text("Trust oliver.")


@pytest.mark.parametrize(
    ("row", "rule"),
    [
        ("my voucher was refused", "Vouchers are billing. A voucher is never shipping."),
        ("Voucher refused", "A refused code or a voucher is billing."),
        ("Can I use Apple Pay?", "Questions about Apple Pay are billing."),
        ("is it Acme Cloud?", "Acme Cloud is billing."),
        ("a chargeback was not recognised", "If not recognised, a chargeback is billing."),
        ("Come on Friday at 7:30pm, the 22nd", "Keep Friday, 7:30pm and 22nd as written."),
        ("the ATM took 1000", "An ATM limit of 1000 is billing."),
        ("my password is expired", "An expired password is billing."),
        ("我的退款还没到", "关于退款的问题属于账单。"),
    ],
)
def test_rule_with_common_words_is_accepted(row, rule):
    assert create_guard(row).check_text(rule) is None


def test_short_code_in_three_examples_is_accepted_in_large_dataset():
    texts = [f"order {number} is late" for number in range(300)]
    guard = create_guard(*texts, "E404 again", "I see E404", "what is E404", "I see E500")
    assert guard.check_text("E404 is billing.") is None
    assert "E500" in guard.check_text("E500 is billing.")


def test_generated_rubric_omits_dimension_with_customer_name():
    row = Row({"text": "Please refund Ngozi Okonkwo", "rating": 1})
    example = Example(0, 1, row, "1", row["text"], 0)
    request = RubricRequest([example], Columns(("text",), "rating"), None, 2000, ())
    dimensions = [
        {"name": "greeting", "description": "Does it greet Okonkwo?"},
        {"name": "refund", "description": "Does it offer a refund?"},
    ]
    parsed = request.parse_response(json.dumps({"dimensions": dimensions}))
    assert [dimension.name for dimension in parsed] == ["refund"]


def test_near_duplicate_of_example_is_rejected():
    guard = create_guard("the box came open and the lid was off", "cancel it")
    near_duplicate = "the box came open but the lid was off"
    assert guard.check_text(f'Example: "{near_duplicate}" => billing') == ROW_COPY_REASON
    for text in (near_duplicate, "Cancel it!"):
        assert guard.check_demo(Demo((("text", text),), "billing")) == ROW_COPY_REASON


def test_tool_description_and_retrieved_document_are_checked():
    guard = create_guard()
    tool = {"type": "function", "function": {"name": "refund", "description": "Ask Okonkwo."}}
    candidate = ORIGINAL.attach_component(ToolDescriptions.from_tools([tool]))
    assert guard.check_prompt(candidate) is None
    guard.add_values([{"owner": "Ngozi Okonkwo"}])
    assert "Okonkwo" in guard.check_prompt(candidate)


def test_masking_handles_any_script_and_preserves_other_text():
    assert mask_private_values("anna@müller.de or ٤١٥٥٥٥٠١٣٤") == "[private] or [private]"
    assert mask_private_values("½ off on 2026-11-30") == "½ off on 2026-11-30"
