if not libfabric.found()
  subdir_done()
endif

fabric_rig = static_library(
  'fabric_rig',
  'rig.c',
  c_args: '-DPROVIDER_FOLDER="@0@"'.format(fabric_provider_folder),
  dependencies: [test_support, libfabric],
)
foreach name : ['setup', 'transfers']
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    link_with: fabric_rig,
    dependencies: [test_support, libfabric],
  )
  foreach transport, device : {'default': [], 'tcp': ['ADVERB_DEVICE=tcp'], 'verbs': ['ADVERB_DEVICE=adverb0']}
    test(
      'fabric_@0@_@1@'.format(name, transport),
      program,
      env: device,
      depends: fabric_provider,
      suite: ['fabric', 'sanitize'],
      timeout: 120,
    )
  endforeach
endforeach

# MPI does not bring the runtime that a sanitized provider needs.
if get_option('b_sanitize') != 'none' or not open_mpi.found()
  subdir_done()
endif

mpi_messages = executable('mpi_messages', 'mpi_messages.c', dependencies: [open_mpi, threads])
foreach script, suite : {'programs': 'fabric', 'long': 'long'}
  test(
    'fabric_' + script,
    find_program(script + '.sh'),
    env: {
      'ADVERB': adverb_program.full_path(),
      'MPI_CHECK': mpi_check.full_path(),
      'MPI_MESSAGES': mpi_messages.full_path(),
      'PROVIDER_FOLDER': fabric_provider_folder,
    },
    depends: [adverb_program, fabric_provider, mpi_check, mpi_messages],
    suite: suite,
    timeout: 600,
  )
endforeach
