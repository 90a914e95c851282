# The command reads the same settings as the device, to refuse a wrong one before a program starts.
diagnose_shared_sources = files(
  'capture_file.c',
  'control.c',
  'fault/spec.c',
  'log.c',
  'settings.c',
  'suppression.c',
  'terms.c',
  'witness.c',
)
diagnose_sources = diagnose_shared_sources + files(
  'fault/delay_line.c',
  'fault/rules.c',
  'finding.c',
  'middleware.c',
  'outcome.c',
)
