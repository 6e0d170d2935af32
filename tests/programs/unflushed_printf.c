// Prints a line without flushing it and waits to be killed. Only line buffering lets the line out.

#include <stdio.h>
#include <unistd.h>

int main(void) {
  printf("not flushed\n");
  for (;;) pause();
}
