/* Protection domains. */
#include "device/memory.h"

#include <stdlib.h>

struct ibv_pd *pd_alloc(struct ibv_context *ibv_context)
{
	struct context *context = context_of(ibv_context);
	struct pd *pd = NULL;

	if (!context_enter(context))
		return NULL;
	if (context_check_room(context, OBJECT_PD, MAX_PD) == 0) {
		pd = calloc(1, sizeof(*pd));
		if (!pd)
			error_describe(ENOMEM, "no memory for a PD");
	}
	if (pd) {
		context->last_pd = context->last_pd % UINT32_MAX + 1;
		pd->ibv = (struct ibv_pd){ .context = ibv_context, .handle = context->last_pd };
		context_add(context, OBJECT_PD, &pd->object);
	}
	context_leave(context);
	return pd ? &pd->ibv : NULL;
}

int pd_dealloc(struct ibv_pd *ibv_pd)
{
	struct context *context = context_of(ibv_pd->context);
	struct pd *pd = pd_of(ibv_pd);

	if (!context_enter(context))
		return EIO;
	if (pd->users > 0)
		return context_leave_with(
			context, fail(EBUSY, "the PD still has %u objects in it", pd->users));
	context_remove(context, OBJECT_PD, &pd->object);
	free(pd);
	return context_leave_with(context, 0);
}
