util_library = static_library(
  'util',
  'barrier.c',
  'biased_lock.c',
  'error.c',
  'fd.c',
  'json.c',
  'parse.c',
  'random.c',
  'reactor.c',
  'resident.c',
  'thread.c',
  'timer.c',
  'words.c',
  include_directories: internal_includes,
  dependencies: threads,
  gnu_symbol_visibility: 'hidden',
)
util = declare_dependency(
  link_with: util_library,
  include_directories: internal_includes,
  dependencies: threads,
)
