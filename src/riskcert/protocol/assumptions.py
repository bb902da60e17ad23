"""What no replay can show. The verifier wants these very sentences, so their wording is part of the archive format."""

VOID = "does not hold"  # a note that says this fails the certificate


def standard_assumptions(*, grouped: bool, grid_size: int, outside_code: bool) -> tuple[str, ...]:
    units = "Groups" if grouped else "Rows"
    choice = "" if grid_size == 1 else f" It is one of {grid_size} recipes, and δ is shared equally among them."
    return (
        f"{units} are independent draws from one distribution (i.i.d.), and new data come from the same one.",
        "The recipe (model, parameters, seed, loss) was fixed before the certified rows were seen; trying several "
        f"and keeping the best needs a share of δ for each.{choice}",
        "The label set, column names and column kinds are part of the task. No column was scaled, encoded or chosen, "
        "and no row removed, by looking at the certified rows beforehand.",
        *(["The code passed in with the recipe holds nothing learnt from the certified rows."] if outside_code else []),
    )
