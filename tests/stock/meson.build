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
hasty_clock = shared_module('hasty_clock', 'hasty_clock.c', dependencies: util)

bash = find_program('bash')

foreach type : ['rc', 'uc', 'ud', 'srq', 'xsrq']
  test('pingpong-' + type, bash, args: [files('pingpong.sh'), type], kwargs: stock)
endforeach
test('pingpong-rc-seccomp', without_process_vm, args: [files('pingpong.sh'), 'rc'], kwargs: stock)

foreach operation : ['send', 'write', 'read', 'atomic']
  foreach kind : ['lat', 'bw']
    name = 'perftest-@0@-@1@'.format(operation, kind)
    command = [files('perftest.sh'), hasty_clock, operation, kind]
    test(name, bash, args: command, kwargs: stock)
    if operation in ['write', 'read'] and kind == 'bw'
      test(name + '-seccomp', without_process_vm, args: command, kwargs: stock)
    endif
  endforeach
endforeach
