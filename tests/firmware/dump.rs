//! Prints the same as dump.c, from the generated Rust.

mod model {
    include!(env!("MODEL_RS"));
}

use model::{Aligned, Port, Scratch, Type};

fn describe(kind: &str, ports: &[Port]) {
    for Port { name, element, shape, region, offset, size, quantization, zero_point } in ports {
        let name: String = name.bytes().map(|byte| format!("{byte:02x}")).collect();
        let element = match element {
            Type::I8 => 1,
            Type::I16 => 2,
            Type::I32 => 4,
        };
        let scale = quantization.map_or(0.0, |known| known.scale);
        let zero_point = zero_point.unwrap_or(0);
        let shape: String = shape.iter().map(|size| format!(" {size}")).collect();
        println!("{kind} x{name} {element} {region} {offset} {size} {scale} {zero_point}{shape}");
    }
}

fn main() {
    let mut scratch = Scratch::zeroed();
    let mut fast_scratch = Aligned([0; model::FAST_SCRATCH_SIZE]);
    let mut driver: i32 = -7;

    describe("input", &model::INPUTS);
    describe("output", &model::OUTPUTS);
    describe("variable", &model::VARIABLES);
    println!("first_input {}", scratch.input_0().as_ptr().addr());
    println!("first_output {}", scratch.output_0().as_ptr().addr());
    let driver = (&raw mut driver).cast();
    let status = unsafe { model::invoke(driver, &mut scratch, Some(&mut fast_scratch)) };
    println!("status {}", status.unwrap_err());
}
