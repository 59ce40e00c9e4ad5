"""Parameter names, which are read from the source."""

from support import wheels


def test_a_kernel_never_takes_the_names_of_another(machine):
    machine.use(*wheels.CU129)
    header = """
        namespace a { __global__ void k(int first) {} }
        __global__ void overloaded(int whole) {}
    """
    source = """
        #include "a.h"
        namespace b { inline namespace v1 { extern "C++" { __global__ void k(int second) {} } } }
        namespace c { namespace d { __global__ void k(int); } }
        __global__ void c::d::k(int third) {}
        __global__ void k(int fourth) {}
        __global__ void overloaded(float real) {}
    """
    kernels = ["a::k", "b::k", "c::d::k", "k", "(void(*)(int))overloaded"]
    names = machine.run(f"""
        program = cudasnap.compile({source!r}, {kernels}, arch=90, headers={{"a.h": {header!r}}})
        result = [program[name].signature.parameters[0].name for name in {kernels}]
    """)
    assert names == [None, "second", "third", "fourth", None]


def test_the_work_for_one_signature_does_not_grow_with_the_source(machine):
    machine.use(*wheels.CU129)
    few, many = machine.run("""
        import cProfile, pstats
        def calls_per_signature(count):
            source = "".join(f"namespace n{n} {{ __global__ void k(int a) {{}} }}\\n" for n in range(count))
            program = cudasnap.compile(source, [f"n{n}::k" for n in range(count)], arch=90, output="ptx")
            with cProfile.Profile() as profile:
                names = {program[name].signature.parameters[0].name for name in program}
            assert names == {"a"}
            return pstats.Stats(profile).total_calls / count
        calls_per_signature(1)  # which pays for the imports
        result = calls_per_signature(10), calls_per_signature(200)
    """)
    assert many <= 1.5 * few
