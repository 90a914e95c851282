test(
  'cxx',
  find_program('run.sh'),
  env: {
    'BUILD': meson.project_build_root(),
    'PREFIX': get_option('prefix'),
    'VERSION': meson.project_version(),
  },
  depends: [adverb_program, preload_library],
  suite: 'cxx',
  timeout: 300,
)
