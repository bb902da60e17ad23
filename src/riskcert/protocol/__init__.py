"""The trusted core. It takes a table of results and gives claims, and never sees a feature or calls a model.

    Plan + Goal → Criteria (metrics, each with its share of δ)
    Results + Metric + Sampling → Tally
    Tally + Evidence → Accountant → Claim → Certificate

Start with `accountant.py`, which says which theorem each case uses and why it applies. `claiming.py` is the way in.
"""
