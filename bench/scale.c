/*
 * How the built-in device scales.
 *
 * qps:  resident memory for each of 10,000 connected QPs that have carried a message both ways.
 *       Their queues hold one request each, and count towards the figure.
 * mesh: 64 processes of an ordinary user connect all to all and exchange messages, each within
 *       1,024 descriptors.
 */
#include "pair.h"
#include "rc.h"
#include "util/clock.h"
#include "util/resident.h"

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { QPS = 10000, RANKS = 64, DESCRIPTOR_LIMIT = 1024, NOBODY = 65534, TIME_LIMIT_SECONDS = 60 };

static void measure_qps(char *const cpus[2])
{
	static struct side side;
	const struct pair pair = pair_start(cpus);

	side_open(&side, open_built_in_device(), 1);

	const double before = (double)resident_bytes();

	for (unsigned i = 0; i < QPS; i++) {
		struct ibv_qp *qp = side_create_qp(&side, 1, 1);
		uint32_t remote_number;

		pair_exchange(&pair, &qp->qp_num, &remote_number, sizeof(remote_number));
		side_connect_qp(&side, qp, remote_number);
		post_receive(&side, qp);
		pair_meet(&pair);
		post_send(&side, qp, false);
		await_completions(&side, IBV_WC_RECV, 1);
	}

	const double each = ((double)resident_bytes() - before) / QPS;

	pair_finish(&pair);
	printf("{\"resident_bytes_per_qp\": %.0f}\n", each);
}

/* Shared by all ranks. */
struct mesh {
	pthread_barrier_t barrier;
	uint32_t numbers[RANKS][RANKS]; /* of the first rank's QP for the second */
	unsigned descriptors[RANKS];
};

static unsigned count_descriptors(void)
{
	unsigned count = 0;

	for (int fd = 0; fd < DESCRIPTOR_LIMIT; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

static void run_rank(struct mesh *mesh, unsigned rank)
{
	static struct side side;
	struct ibv_qp *qps[RANKS];

	side_open(&side, open_built_in_device(), RANKS);
	for (unsigned step = 1; step < RANKS; step++) {
		qps[step] = side_create_qp(&side, 1, 1);
		mesh->numbers[rank][(rank + step) % RANKS] = qps[step]->qp_num;
	}
	pthread_barrier_wait(&mesh->barrier);
	for (unsigned step = 1; step < RANKS; step++) {
		side_connect_qp(&side, qps[step], mesh->numbers[(rank + step) % RANKS][rank]);
		post_receive(&side, qps[step]);
	}
	pthread_barrier_wait(&mesh->barrier);
	for (unsigned step = 1; step < RANKS; step++)
		post_send(&side, qps[step], false);
	await_completions(&side, IBV_WC_RECV, RANKS - 1);
	pthread_barrier_wait(&mesh->barrier);
	mesh->descriptors[rank] = count_descriptors();
	pthread_barrier_wait(&mesh->barrier);
}

/* Root is spared the kernel's limit on descriptors in flight. */
static void become_ordinary(void)
{
	const struct rlimit limit = { DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT };

	if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
		err(EXIT_FAILURE, "cannot set the limit to %d descriptors", DESCRIPTOR_LIMIT);
	if (geteuid() == 0 && (setuid(NOBODY) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0))
		err(EXIT_FAILURE, "cannot become user %d", NOBODY);
}

static struct mesh *mesh_create(void)
{
	struct mesh *mesh = mmap(NULL, sizeof(*mesh), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_t shared;

	if (mesh == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&mesh->barrier, &shared, RANKS);
	return mesh;
}

static void measure_mesh(void)
{
	struct mesh *mesh = mesh_create();
	const int64_t start = clock_now();
	unsigned most = 0;

	become_ordinary();
	alarm(TIME_LIMIT_SECONDS);
	for (unsigned rank = 0; rank < RANKS; rank++) {
		const pid_t child = fork();

		if (child < 0)
			err(EXIT_FAILURE, "fork");
		if (child == 0) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			run_rank(mesh, rank);
			_exit(EXIT_SUCCESS);
		}
	}
	for (int status; wait(&status) > 0;) {
		if (status != 0)
			errx(EXIT_FAILURE, "a rank ended with wait status %#x", status);
	}
	for (unsigned rank = 0; rank < RANKS; rank++) {
		if (mesh->descriptors[rank] > most)
			most = mesh->descriptors[rank];
	}
	printf("{\"descriptors\": %u, \"seconds\": %.3f}\n", most,
	       (double)(clock_now() - start) / SECOND);
}

int main(int argc, char **argv)
{
	if (argc == 4 && strcmp(argv[3], "qps") == 0)
		measure_qps(argv + 1);
	else if (argc == 4 && strcmp(argv[3], "mesh") == 0)
		measure_mesh();
	else
		errx(EXIT_FAILURE, "usage: scale CPU CPU qps|mesh");
	return EXIT_SUCCESS;
}
