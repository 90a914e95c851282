/* Passes a count round the ranks of a job, which meet through PMIx. Usage: mpirun -n N ring
 * [HOST:0] */
#include <adverb.h>
#include <err.h>
#include <pmix.h>
#include <stdio.h>

static int64_t must(int64_t result)
{
	if (result < 0)
		errx(1, "%s", adv_last_error());
	return result;
}

static void must_pmix(pmix_status_t status)
{
	if (status != PMIX_SUCCESS)
		errx(1, "PMIx: %s", PMIx_Error_string(status));
}

static pmix_value_t *get(pmix_proc_t owner, pmix_rank_t rank, const char *key)
{
	pmix_value_t *value;

	owner.rank = rank;
	must_pmix(PMIx_Get(&owner, key, NULL, 0, &value));
	return value;
}

int main(int argc, char **argv)
{
	char blob[ADV_ADDR_MAX];
	pmix_value_t ours = { PMIX_BYTE_OBJECT, .data.bo.bytes = blob };
	struct adv_ep *ep;
	pmix_proc_t self;
	adv_peer next;
	uint32_t count = 0;

	must_pmix(PMIx_Init(&self, NULL, 0));
	must(adv_open(argc > 1 ? argv[1] : "0.0.0.0:0", NULL, &ep));
	ours.data.bo.size = (size_t)must(adv_address_blob(ep, blob, sizeof(blob)));
	must_pmix(PMIx_Put(PMIX_GLOBAL, "ring.address", &ours));
	must_pmix(PMIx_Commit());
	must_pmix(PMIx_Fence(NULL, 0, NULL, 0));

	const uint32_t ranks = get(self, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE)->data.uint32;
	const pmix_byte_object_t *theirs =
		&get(self, (self.rank + 1) % ranks, "ring.address")->data.bo;

	must(adv_connect_blob(ep, theirs->bytes, theirs->size, NULL, &next));

	const adv_op arrival = adv_recv(ep, ADV_ANY_PEER, 0, &count, sizeof(count), NULL, NULL);

	if (self.rank != 0)
		must(adv_wait(ep, arrival, NULL));
	must(adv_send(ep, next, 0, &(uint32_t){ count + 1 }, sizeof(count), NULL, NULL));
	if (self.rank == 0) {
		must(adv_wait(ep, arrival, NULL));
		printf("the count has passed %u ranks\n", count);
	}
	must(adv_close(ep, 30 * ADV_SEC));
	must_pmix(PMIx_Finalize(NULL, 0));
	return 0;
}
