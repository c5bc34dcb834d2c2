// What communicators and their collectives cost in memory and in time.
