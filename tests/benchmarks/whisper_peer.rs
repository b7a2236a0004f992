//! whisper.cpp on a whole file, built with the same flags as e2e-ai's: `whisper_peer MODEL WAV BEAMS`.
//! Five beams and flash attention are the defaults of its own command line.

use whisper_rs::{FullParams, SamplingStrategy, WhisperContext, WhisperContextParameters};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [model, wav, beams] = &arguments[..] else { return Err("expected MODEL WAV BEAMS".into()) };
    let samples = e2e_recorder::wav::read(wav.as_ref(), wav)?;
    let samples: Vec<f32> = samples.into_iter().map(|sample| f32::from(sample) / 32768.0).collect();

    let settings = WhisperContextParameters { flash_attn: true, ..Default::default() };
    let mut state = WhisperContext::new_with_params(model, settings)?.create_state()?;
    let mut parameters = FullParams::new(match beams.parse()? {
        1 => SamplingStrategy::Greedy { best_of: 5 },
        beam_size => SamplingStrategy::BeamSearch { beam_size, patience: -1.0 },
    });
    parameters.set_n_threads(std::thread::available_parallelism()?.get().min(4) as i32);
    state.full(parameters, &samples)?;
    let to_json = |segment: whisper_rs::WhisperSegment| {
        let start = segment.start_timestamp() as f64 / 100.0;
        serde_json::json!({ "start": start, "text": segment.to_string() })
    };
    println!("{}", serde_json::Value::from_iter(state.as_iter().map(to_json)));
    Ok(())
}
