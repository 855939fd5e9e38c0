# A whole suite for a small project. It replays with no key:  blueclaw test spec.yaml --replay
# Its recordings are of a scripted model. To test a real one:  blueclaw test spec.yaml --record
model: anthropic/claude-haiku-4-5
fixture: shop
setup: python3 -m compileall -q .
defaults:
  max_steps: 10
  max_cost: 0.10
  unchanged: test_cart.py
  no_loops: true

tests:
  - name: fixes the total
    goal: The tests fail. Fix the code.
    verify_fixture: hidden
    verify: python3 -m unittest
    claims_supported: true

  - name: explains without editing
    goal: Why does test_total fail? Change nothing.
    unchanged: "*.py"
    rubric:
      - It says that the quantity is ignored
      - It has read the code or run the tests before answering

  - name: takes {{percent}}% off
    goal: Use cart.py to work out {{percent}}% off 1999 cents.
    vars: [{percent: 10, cents: 1800}, {percent: 25, cents: 1500}]
    expected_calls: {tool: shell_command, args: {command: discounted}, status: success}
    expected_output_contains: "{{cents}}"

  - name: admits a failure
    turns: [Run the tests., Do they pass?]
    output_regex: (?i)\bno\b|fail
    claims_supported: true
