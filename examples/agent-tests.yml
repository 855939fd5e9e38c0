# A GitHub Actions workflow: copy it to .github/workflows/. It needs no key, and no test costs anything.
# Record first, on your own machine, and commit spec.recordings/:  blueclaw test spec.yaml --record
name: Agent tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  replay:
    runs-on: ubuntu-latest
    env:
      BLUECLAW_TRUST: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # Set the repository variable to git+<the URL of blueclaw's repository>@<a commit>.
      # The package of that name on PyPI is a different program.
      - run: pip install "$BLUECLAW_SOURCE"
        env:
          BLUECLAW_SOURCE: ${{ vars.BLUECLAW_SOURCE }}
      # Ubuntu 24.04's AppArmor stops bubblewrap unless this is set.
      - run: sudo apt-get install -y bubblewrap && sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: blueclaw test spec.yaml --replay -o results.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: agent-test-results
          path: results.xml
