/*
 * dlsym() and dlvsym() learn from their return address whose RTLD_NEXT and RTLD_DEFAULT are meant.
 * So each entry asks lookup.c where the call should go, and jumps there with the caller's frame
 * untouched, which C cannot promise.
 */
#if defined(__x86_64__)
#include <cet.h>

.macro forward route
	_CET_ENDBR
	.irp saved, rdi, rsi, rdx
	push %\saved
	.cfi_adjust_cfa_offset 8
	.endr
	call \route
	.irp saved, rdx, rsi, rdi
	pop %\saved
	.cfi_adjust_cfa_offset -8
	.endr
	jmp *%rax
.endm

#elif defined(__aarch64__)

.macro forward route
	hint 34 /* bti c */
	stp x0, x1, [sp, -32]!
	.cfi_adjust_cfa_offset 32
	stp x2, x30, [sp, 16]
	.cfi_rel_offset x30, 24
	bl \route
	mov x16, x0
	ldp x2, x30, [sp, 16]
	.cfi_restore x30
	ldp x0, x1, [sp], 32
	.cfi_adjust_cfa_offset -32
	br x16
.endm

#endif

#if defined(__x86_64__) || defined(__aarch64__)
	.text
	.irp name, dlsym, dlvsym
	.globl \name
	.type \name, %function
	.balign 16
\name:
	.cfi_startproc
	forward route_\name
	.cfi_endproc
	.size \name, . - \name
	.endr
#endif

	.section .note.GNU-stack, "", %progbits
