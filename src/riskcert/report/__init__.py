"""Results for people: terminal summaries, progress, plots and the HTML report."""
