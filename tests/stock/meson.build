stock = {
  'suite': 'stock',
  'env': {'ADVERB': adverb_program.full_path()},
  'depends': [adverb_program, preload_library],
  'timeout': 300,
}

test(
  'preload',
  adverb_program,
  args: [
    'run',
    '--',
    executable('test_preload', 'test_preload.c', dependencies: [test_support, ibverbs]),
  ],
  kwargs: stock,
)
test(
  'symbols',
  find_program('symbols.sh'),
  args: [preload_library, ibverbs.get_variable('libdir') / 'libibverbs.so'],
  kwargs: stock,
)

# The stock programs do not bring the runtime that a sanitized preload needs.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

test('devinfo', find_program('devinfo.sh'), kwargs: stock)
foreach name, command : {
  'pingpong': [files('pingpong.sh')],
  'perftest-send': [files('perftest.sh'), 'send'],
  'perftest-write': [files('perftest.sh'), 'write'],
  'perftest-read': [files('perftest.sh'), 'read'],
}
  test(name, find_program('bash'), args: command, kwargs: stock)
  test(name + '-seccomp', without_process_vm, args: command, kwargs: stock)
endforeach
