cli_sources = files(
  'bench.c',
  'bench/end.c',
  'bench/loops.c',
  'bench/pattern.c',
  'bench/plan.c',
  'bench/rounds.c',
  'cat.c',
  'command.c',
  'main.c',
  'progress.c',
  'run.c',
  'session.c',
)
