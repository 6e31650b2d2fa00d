"""From a sweep file to trials, which Ray Tune schedules, and from their results to a ranking."""
