from ced.cli import app

app(prog_name="ced")
