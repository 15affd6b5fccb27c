import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doctor import Hop, Rationale
from doctor.dialogue import Dialogue
from doctor.format import parse
from doctor.models.decoding import Finish, Generation, Sampling
from doctor.rationale import RELATIONS
from doctor.shipped import sample_chats
from tests.support import tiny
from tests.support.fakes import RATIONALE, ScriptedModel

FORMAT = tiny.text_format()
HELLO = Dialogue(("Hello",))
words = st.one_of(
    st.text(min_size=1), st.sampled_from(["Reply: no", "xWant: a\nb", "Subanswer 1:"])
)
hops = st.builds(Hop, st.sampled_from(list(RELATIONS)), words, words)


def written(script, rule):
    model = ScriptedModel(FORMAT.template, script)
    return next(model.generate([Generation([1], rule)])).text, model


@given(st.lists(hops, max_size=3), words)
def test_a_training_example_parses_back(hop_list, reply):
    rationale = Rationale(tuple(hop_list))
    example = FORMAT.training_example(HELLO, rationale, reply, 4096)
    assert parse(FORMAT.template.decode(example.target)) == (rationale, reply.strip())


@pytest.mark.parametrize("template", [tiny.CHATML, tiny.NO_SYSTEM, None])
@pytest.mark.parametrize("sentencepiece", [False, True])
def test_training_and_inference_agree_token_for_token(template, sentencepiece):
    fmt = tiny.text_format(template, sentencepiece)
    for chat in sample_chats(10):
        example = fmt.training_example(chat.dialogue, chat.given_rationale, chat.reply, 1024)
        assert example.prompt == fmt.prompt(chat.dialogue, 1024)
        assert example.prompt.count(1) <= 1  # no doubled BOS
        assert parse(fmt.template.decode(example.target)) == (chat.given_rationale, chat.reply)

        job = Generation(example.prompt, fmt.turn_rule(200))
        while not job.finish:  # the rule lets the model write exactly what it was taught
            job.take(np.eye(1, 1008, example.target[len(job.written)], dtype=np.float32)[0])
        assert (job.written, job.finish) == (example.target, Finish.STOP)


def test_a_phones_typography_gives_the_same_prompt():
    typed = Dialogue((" It\u2019s\u00a0\u201cfine\u201d \n",))
    assert FORMAT.prompt(typed, 512) == FORMAT.prompt(Dialogue(('It\'s "fine"',)), 512)


def test_reasoning_off_is_in_the_prompt_and_no_reasoning_needed_is_in_the_target():
    off = FORMAT.training_example(HELLO, None, "Hi!", 512)
    skipped = FORMAT.training_example(HELLO, Rationale(), "Hi!", 512)
    decode = FORMAT.template.tokenizer.decode
    assert decode(off.prompt).endswith("Reasoning: off\nReply:")
    assert decode(off.target) == " Hi!<|im_end|>"
    assert decode(skipped.prompt).endswith("Reasoning: on\n")
    assert decode(skipped.target) == "Reply: Hi!<|im_end|>"


@given(st.integers(0, 10**6), st.booleans(), st.floats(0, 12))
def test_any_logits_give_a_well_formed_rationale(seed, stuck, newline_bias):
    random = np.random.default_rng(seed)
    job = Generation([1], FORMAT.rationale_rule())
    logits = None
    while not job.finish:
        if logits is None or not stuck:
            logits = random.normal(size=1008).astype(np.float32)
            logits[FORMAT.newline[0]] += newline_bias
        job.take(logits)
    rationale, reply = parse(FORMAT.template.decode(job.written))
    lines = [line for hop in rationale for line in (hop.question, hop.answer)]
    assert reply == ""
    assert len(rationale) <= 3
    assert all(lines)
    assert len(set(lines)) == len(lines)
    assert len(job.written) <= FORMAT.longest_rationale


def test_a_model_that_would_repeat_a_hop_cannot():
    hop = "xWant: What now?\nPerson B wants to tell Person A to go home and rest for a while.\n"
    first, second, *_ = parse(written(hop * 3, FORMAT.rationale_rule())[0])[0]
    assert second.question.startswith("What now")
    assert second.question != first.question
    assert first.answer not in second.answer


def test_forced_tokens_cost_no_model_call():
    tokens = FORMAT.rationale(RATIONALE)
    text, model = written(FORMAT.template.decode(tokens), FORMAT.rationale_rule())
    assert parse(text) == (RATIONALE, "")
    assert model.asked < len(tokens)


def test_a_stream_can_be_parsed_at_every_character_and_only_grows():
    text = FORMAT.template.decode(FORMAT.rationale(RATIONALE)) + " Careful!"
    shown = [str(parse(text[:end])[0]) for end in range(len(text) + 1)]
    assert all(later.startswith(earlier) for earlier, later in zip(shown, shown[1:], strict=False))  # noqa: RUF007
    assert shown[-1] == str(RATIONALE)


def test_sampling_follows_the_distribution_over_the_allowed_tokens():
    def sample(seed, **options):
        def rule():
            yield lambda token: token != 0
            return Finish.STOP

        job = Generation([0], rule(), Sampling(temperature=1, seed=seed, **options))
        job.take(np.log(np.array([0.5, 0.3, 0.15, 0.05], np.float32)))
        return job.written[0]

    assert np.bincount([sample(s) for s in range(2000)]) / 2000 == pytest.approx(
        [0, 0.6, 0.3, 0.1], abs=0.04
    )
    assert {sample(seed, top_p=0.9) for seed in range(200)} == {1, 2}
