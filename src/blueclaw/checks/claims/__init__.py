"""Holds what an agent said in its closing message against what the record shows.

`verdicts` leads the way. `prose` yields the sentences, and the `said_*` modules find the claims in them. `work`
reads the steps, by the tables in `runners`, `outputs` and `actions`, and the `judge_*` modules give the verdicts.
"""
