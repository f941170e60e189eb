# `make && ./demo`. The objects need no assembler; TARGET=x86-64 makes them for more CPUs than this one.
TARGET = native
OWN = speck hc128
BUILT_IN = present sm4
CIPHERS = $(OWN) $(BUILT_IN)

demo: main.c $(CIPHERS:=.o)
	$(CC) $(CFLAGS) -o $@ $^

# The header is written with the object.
%.o: %.cipher $(wildcard *.tuning)
	roundsmith build $< --target $(TARGET) --emit obj

$(BUILT_IN:=.o): %.o:
	roundsmith build $* --target $(TARGET) --emit obj

check:
	for cipher in $(OWN:=.cipher) $(BUILT_IN); do roundsmith check $$cipher --target $(TARGET) || exit; done

clean:
	rm -f demo $(CIPHERS:=.o) $(CIPHERS:=.h)

.PHONY: check clean
