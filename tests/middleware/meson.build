# These programs do not bring the runtime that a sanitized preload needs.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

middleware_environment = {
  'ADVERB': adverb_program.full_path(),
  'EXAMPLES': meson.project_build_root() / 'examples',
  'SOURCE': meson.project_source_root(),
}
middleware_needs = [adverb_program, preload_library] + examples
middleware_scripts = ['alltoall', 'libfabric', 'ucx']

open_mpi = dependency('ompi-c', required: get_option('tests'), include_type: 'system')
if open_mpi.found()
  mpi_check = executable('mpi_check', 'mpi_check.c', dependencies: open_mpi)
  middleware_environment += {'MPI_CHECK': mpi_check.full_path()}
  middleware_needs += mpi_check
  middleware_scripts += 'mpi'
endif

# The guides speak of one host, so they stay out of the list that hosts/ runs again.
foreach script : middleware_scripts + (open_mpi.found() ? ['guides'] : [])
  test(
    'middleware_' + script,
    find_program(script + '.sh'),
    env: middleware_environment,
    depends: middleware_needs,
    suite: script in ['libfabric', 'mpi'] ? 'long' : 'middleware',
    timeout: 900,
  )
endforeach
if open_mpi.found()
  test(
    'middleware_guides_long',
    find_program('guides.sh'),
    args: '--long',
    env: middleware_environment,
    depends: middleware_needs,
    suite: 'long',
    timeout: 900,
  )
endif
