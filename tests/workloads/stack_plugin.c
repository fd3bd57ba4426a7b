// build: -shared -fPIC -fno-optimize-sibling-calls -Wl,--build-id
/* A library for `stack_shapes ACTION plugins`. */

__attribute__((noinline, used)) static void first_plugin(void (*act)(void))
{
    act();
}

void enter(void (*act)(void))
{
    first_plugin(act);
}
