# Python does not bring the runtime that a sanitized preload needs.
if get_option('b_sanitize') == 'none'
  test('pyverbs', find_program('run.sh'), kwargs: stock)
endif
