"""A twenty-turn interview agent with a fallback model, recorded with blueclaw's SDK.

    ANTHROPIC_API_KEY=… python examples/interview.py
    blueclaw trace list --source interview

You type the answers. An empty line ends it early.
"""

import sys
import uuid

import anthropic

from blueclaw import sdk

MODELS = ("claude-sonnet-4-6", "claude-haiku-4-5-20251001")
TURNS = 20
SYSTEM = "Interview the user about how their team tests software. Ask one short question a turn."

recorder = sdk.Client("interview")
claude = anthropic.Anthropic(max_retries=0)  # so that every attempt is on the record
answers: list[str] = []


@sdk.tool
def save_answer(text: str) -> str:
    answers.append(text)
    return f"Saved answer {len(answers)}."


def next_question(run: sdk.Run, history: list[anthropic.types.MessageParam]) -> str | None:
    reason = None
    for model in MODELS:
        if recorder.is_disabled(f"anthropic/{model}"):
            reason = f"{model} is disabled"
            continue
        try:
            with run.model_call(
                model, route="fallback" if reason else "primary", reason=reason, effort="default"
            ) as call:
                reply = call.record(
                    claude.messages.create(model=model, max_tokens=300, system=SYSTEM, messages=history)
                )
        except anthropic.APIError as error:
            reason = f"{model} failed: {type(error).__name__}"
        else:
            return "".join(block.text for block in reply.content if block.type == "text")
    run.escalate(f"No model answered. {reason}")
    return None


def interview() -> None:
    history: list[anthropic.types.MessageParam] = []
    session, said = str(uuid.uuid4()), "Hello."
    for turn in range(TURNS):
        with recorder.run(said, session=session) as run:
            if turn:
                save_answer(said)
            history.append({"role": "user", "content": said})
            question = next_question(run, history)
            run.answer = question or "Sorry, a person will take over from here."
        print(run.answer)
        if not question or not (said := sys.stdin.readline().strip()):
            return
        history.append({"role": "assistant", "content": question})


if __name__ == "__main__":
    interview()
