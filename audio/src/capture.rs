//! Records the default microphone to a mono wav file that is playable at every moment.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use cpal::traits::{DeviceTrait, HostTrait, StreamTrait};
use cpal::{Device, ErrorKind, FromSample, SampleFormat, SizedSample, Stream, StreamConfig};
use e2e_recorder::protocol::{Level, PAUSE};
use e2e_recorder::wav::build_mono_spec;

use crate::Result;

const REPORTS_PER_SECOND: u32 = 10;

enum Event {
    Samples(Vec<f32>),
    Paused(bool),
    Failed(cpal::Error),
    Stop,
}

pub fn run(wav: &Path) -> Result {
    let device = cpal::default_host().default_input_device().ok_or("no input device was found")?;
    let format = device.default_input_config()?;
    let rate = format.sample_rate();
    let (sender, events) = mpsc::channel();
    let open = match format.sample_format() {
        SampleFormat::U8 => open_stream::<u8>,
        SampleFormat::I16 => open_stream::<i16>,
        SampleFormat::I24 => open_stream::<cpal::I24>,
        SampleFormat::I32 => open_stream::<i32>,
        _ => open_stream::<f32>,
    };
    let stream = open(&device, format.into(), sender.clone())?;
    stream.play()?;
    // Dropping a stream waits for the device, which may have stalled. The process ends with this function.
    std::mem::forget(stream);

    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(std::io::Result::ok) {
            sender.send(Event::Paused(line == PAUSE)).ok();
        }
        sender.send(Event::Stop).ok();
    });

    let mut writer =
        hound::WavWriter::new(BufWriter::new(File::create_new(wav)?), build_mono_spec(rate))?;
    let (mut paused, mut peak, mut next_report) = (false, 0.0_f32, 0);
    for event in events {
        match event {
            Event::Samples(samples) => {
                // A pause is written as silence, so that what follows keeps its timestamp.
                for sample in samples.into_iter().map(|sample| if paused { 0.0 } else { sample }) {
                    peak = peak.max(sample.abs());
                    writer.write_sample((sample * 32768.0) as i16)?;
                }
                if writer.len() >= next_report {
                    next_report = writer.len() + rate / REPORTS_PER_SECOND;
                    writer.flush()?;
                    let seconds = f64::from(writer.len()) / f64::from(rate);
                    let level = Level { seconds, peak: std::mem::take(&mut peak) };
                    writeln!(std::io::stdout(), "{}", serde_json::to_string(&level)?)?;
                }
            }
            Event::Paused(is_paused) => paused = is_paused,
            Event::Failed(error) => return Err(error.into()),
            Event::Stop => break,
        }
    }
    Ok(writer.finalize()?)
}

fn open_stream<T>(device: &Device, config: StreamConfig, events: Sender<Event>) -> Result<Stream>
where
    T: SizedSample,
    f32: FromSample<T>,
{
    let (channels, rate) = (usize::from(config.channels), f64::from(config.sample_rate));
    let (started, mut frames) = (Instant::now(), 0);
    let errors = events.clone();
    let on_samples = move |data: &[T], _: &_| {
        let mix = |frame: &[T]| {
            frame.iter().map(|sample| sample.to_sample::<f32>()).sum::<f32>() / channels as f32
        };
        events.send(Event::Samples(data.chunks_exact(channels).map(mix).collect())).ok();
        // A virtual device with no clock of its own delivers as fast as it is read, and would fill the disk.
        frames += data.len() / channels;
        let audio_duration = Duration::from_secs_f64(frames as f64 / rate * 0.995);
        std::thread::sleep(
            audio_duration.saturating_sub(started.elapsed() + Duration::from_millis(200)),
        );
    };
    let on_error = move |error: cpal::Error| {
        if !matches!(
            error.kind(),
            ErrorKind::DeviceChanged | ErrorKind::Xrun | ErrorKind::RealtimeDenied
        ) {
            errors.send(Event::Failed(error)).ok();
        }
    };
    Ok(device.build_input_stream(config, on_samples, on_error, None)?)
}
