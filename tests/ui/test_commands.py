import json
import socket
import subprocess
import sys

import pytest

from agent import Agent
from agent.responders import FunctionChat
from doctor.examples import read_examples
from doctor.manifest import Manifest
from doctor.shipped import CHATS
from tests.support import cli
from tests.support.fakes import FakeReasoner
from ui.terminal import TerminalChat

TORCH = ("--engine", "transformers")


def test_help_loads_no_heavy_library():
    code = "import sys, ui.commands, ui.commands.donut; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stdout.split()
    assert "typer" in loaded
    assert not {"torch", "transformers", "gradio", "openai", "numpy", "pydantic"} & set(loaded)


def test_reason_reads_a_pipe_beside_the_users_own_modules_and_prints_only_data(adapter, tmp_path):
    for name in ("agent", "ui"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    lines = [{"id": n, "context": [f"Caf\u00e9 {n}?"], "mine": [n]} for n in range(3)]
    piped = "".join(json.dumps(line) + "\n" for line in lines)
    result = cli.run(
        "reason", "-", "--reasoner", adapter, "--reply", "--limit", 2, input=piped, cwd=tmp_path
    )
    printed = [json.loads(line) for line in result.stdout.splitlines()]
    assert all(line.pop("response") and len(line.pop("rationale")) <= 3 for line in printed)
    assert printed == lines[:2], result.stderr
    assert "Running" in result.stderr


def test_reason_takes_a_responder_on_a_server(doctor_command, adapter, upstream, write_examples):
    file = write_examples({"context": ["Hi"]})
    out = doctor_command(
        "reason",
        file,
        "--reasoner",
        adapter,
        *TORCH,
        "--responder",
        "m",
        "--base-url",
        upstream.url,
    )
    assert json.loads(out)["response"].startswith("echo Hi")


def test_an_example_that_is_too_long_is_named(doctor_command, adapter, write_examples):
    file = write_examples({"context": ["word"]}, {"context": ["word " * 9000]})
    with pytest.raises(SystemExit, match="line 2: The last message"):
        doctor_command("reason", file, "--reasoner", adapter, *TORCH, "--reply")


def test_flags_beat_the_config_file(doctor_command, base, tmp_path):
    (tmp_path / "a.yaml").write_text(
        f"base: {base}\nrank: 2\nlearning_rate: 1e-3\nlimit: 2\nreply-source: chats\n"
    )
    doctor_command("train", CHATS, "--out", "out", "--config", "a.yaml", "--rank", 4)
    manifest = Manifest.read(tmp_path / "out")
    assert (manifest.settings["rank"], manifest.settings["learning_rate"]) == (4, 0.001)
    assert (manifest.examples, manifest.replies) == ({"chats": 2}, True)


def test_eval_prints_json_or_a_table_and_writes_a_report(
    doctor_command, adapter, base, write_examples, tmp_path
):
    file = write_examples(
        *({"context": [f"Hi {n}"], "reply": "Hello", "distractors": ["No"]} for n in range(3))
    )
    command = ("eval", file, "--reasoner", adapter, "--responder", base, *TORCH, "--no-generate")
    summary = json.loads(doctor_command(*command, "--json"))
    assert list(summary["metrics"]) == ["none", "doctor", "unrelated"]
    assert set(summary["differences"]["doctor - none"]["R@1"]) == {"value", "low", "high"}
    assert "log-probability" in doctor_command(*command)
    assert (tmp_path / "doctor-eval/report.html").exists()


@pytest.mark.parametrize(
    ("arguments", "sentence"),
    [
        (["reason", "bad.jsonl"], "bad.jsonl, line 2 is not valid JSON"),
        (["reason", "missing.jsonl"], "Cannot read missing.jsonl"),
        (["reason", CHATS, "--reasoner", "./no/such"], "no model folder at ./no/such"),
        (["reason", CHATS, "--reasoner", "."], "has no config.json"),
        (["reason", CHATS, "--config", "bad.yaml"], "has no option `limt`"),
        (["serve", "--host", "0.0.0.0"], "set DOCTOR_API_KEY"),
        (["chat", "--terminal", "--base-url", "http://127.0.0.1/v1"], "--responder"),
    ],
)
def test_a_mistake_gets_one_sentence(tmp_path, arguments, sentence):
    (tmp_path / "bad.jsonl").write_text('{"context": ["Hi"]}\n{oops\n')
    (tmp_path / "bad.yaml").write_text("limt: 3")
    result = cli.run(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1), (
        result.stderr
    )
    assert sentence in result.stderr


@pytest.mark.parametrize("name", ["chat", "serve"])
def test_a_port_in_use_is_reported_before_any_model_loads(doctor_command, name):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SystemExit, match=f"Port {port} is in use"):
            doctor_command(name, "--port", port, "--reasoner", "./no/such")


def test_the_terminal_chat_has_the_pages_controls(monkeypatch, capsys, tmp_path):
    seen = []
    responder = FunctionChat(lambda messages: seen.append(messages) or f"[bold]answer {len(seen)}")
    file = tmp_path / "chat.jsonl"
    typed = [
        "", "/system Be kind.", "Satay?", "/retry", "/edit Curry?", "/reasoning compare", "Rice?",
        f"/save {file}", f"/save {file}", "/quit", "never read",
    ]  # fmt: skip
    (tmp_path / "typed").write_text("\n".join(typed), encoding="utf-8-sig")
    with (tmp_path / "typed").open() as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        TerminalChat(Agent(FakeReasoner(), responder), "", None).run()
    out, err = capsys.readouterr()
    assert all(text in out for text in ("Trait: What is", "[bold]answer 1", "Without reasoning"))
    assert "The message is empty" in err
    assert "File exists" in err
    assert ["peanuts" in str(messages) for messages in seen] == [True] * 4 + [False]
    last = read_examples([file])[-1]
    assert (last.system, last.context) == ("Be kind.", ("Curry?", "[bold]answer 3", "Rice?"))
