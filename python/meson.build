# The Python package. Only a wheel installs it.
python_package = []
python_core_sources = files(
  'core/buffers.c',
  'core/endpoint.c',
  'core/module.c',
  'core/operation.c',
  'core/peer_events.c',
  'core/post.c',
  'core/prepare.c',
  'core/progress.c',
  'core/python.c',
  'core/receive.c',
  'core/region.c',
)

# Meson would remember a failed search for a dependency, even after the headers are installed.
fs = import('fs')
if (python.found() and not meson.is_cross_build()
    and python.language_version().version_compare('>=3.11')
    and fs.is_file(python.get_path('include') / 'Python.h'))
  subdir('adverb')
elif get_option('wheel')
  error('The wheel needs Python 3.11 or later, and its headers (Debian: python3-dev).')
endif
