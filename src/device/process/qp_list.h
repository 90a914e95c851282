/*
 * Lists the QPs of all processes on a device, for `rdma resource`. Each process's control thread
 * answers for its own.
 */
#pragma once

#include <stdio.h>

/* Answers the request "qps", whose `arguments` it cuts up. */
void qp_list_answer(char *arguments, FILE *answer);
