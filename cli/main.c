/* The ramet command. */
#include "commands/call.h"

int main(int argc, char **argv) { return cli_run(argc, argv); }
