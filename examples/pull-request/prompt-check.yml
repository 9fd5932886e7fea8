# Fails a pull request that makes router.yaml worse on tickets.csv.
# --margin 0.1 takes at least 36 rows. Narrow it as the data grows: 0.05 takes 72, and 0.02 takes 183.
name: Prompt check

on:
  pull_request:
    paths: [router.yaml]

permissions:
  contents: read

jobs:
  compare:
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2 # the merge commit, and the base branch as its first parent
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: pip install "$STROP_SOURCE"
        env:
          STROP_SOURCE: ${{ vars.STROP_SOURCE }}
      - name: Compare with the base branch
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          git show HEAD^:router.yaml > base.yaml
          strop compare tickets.csv base.yaml router.yaml --student openai/gpt-6-luna \
            --margin 0.1 --budget 1000 --report comparison.html
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: comparison
          path: comparison.html
