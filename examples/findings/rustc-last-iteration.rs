#[no_mangle]
pub fn f(a: u32) -> u32 {
    let mut r: u32 = 0;
    for i in 0..8 {
        r = a >> i;
    }
    return r;
}
