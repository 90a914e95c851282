#include "msg/transport/verbs/pins.h"

#include "msg/transport/verbs/pipe.h"
#include "util/error.h"

/* Never with relaxed ordering: ADV_FENCE promises that one put lands before the next. */
static unsigned access_for(unsigned flags)
{
	return (flags & PIN_LOCAL_WRITE ? IBV_ACCESS_LOCAL_WRITE : 0U) |
	       (flags & PIN_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0U) |
	       (flags & PIN_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0U);
}

static void fill(struct pin *pin, struct ibv_mr *mr)
{
	*pin = (struct pin){ mr, mr->lkey, mr->rkey };
}

int verbs_pin(struct transport *transport, void *base, size_t length, unsigned flags,
	      struct pin *pin)
{
	struct nic *nic = &verbs_of(transport)->nic;
	const bool is_local = !(flags & (PIN_REMOTE_READ | PIN_REMOTE_WRITE | PIN_LASTING));
	struct ibv_mr *mr = is_local ? nic->whole_process : NULL;

	/* A peer gets a key to this range alone. On demand, it counts for no locked memory. */
	if (!mr && nic->whole_process)
		mr = nic_register(nic, base, length, access_for(flags) | IBV_ACCESS_ON_DEMAND);
	if (!mr)
		mr = (flags & PIN_LASTING ? nic_register : cache_take)(nic, base, length,
								       access_for(flags));
	if (!mr)
		return negative_errno();
	fill(pin, mr);
	return 0;
}

void verbs_unpin(struct transport *transport, struct pin *pin, bool revoke)
{
	struct nic *nic = &verbs_of(transport)->nic;

	if (pin->handle != nic->whole_process)
		cache_give_back(nic, pin->handle, revoke);
}

bool verbs_pin_memfd(struct transport *transport, void *base, size_t length, int fd, unsigned flags,
		     struct pin *pin)
{
	const struct nic *nic = &verbs_of(transport)->nic;
	struct ibv_mr *mr =
		nic->built_in && !nic->is_gone
			? adv_device_reg_memfd(nic->pd, base, length, fd, access_for(flags))
			: NULL;

	if (mr)
		fill(pin, mr);
	return mr != NULL;
}
