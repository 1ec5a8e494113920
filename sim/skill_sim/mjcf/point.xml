<!-- A hovering puck, pushed in its own frame and slowed by drag. Top speed: 1 m/s and 2 rad/s. -->
<mujoco model="point">
  <option timestep="0.05" gravity="0 0 0"/>
  <worldbody>
    <light pos="0 0 3" directional="true"/>
    <geom name="floor" type="plane" size="0 0 0.1"/>
    <body name="puck" pos="0 0 0.25">
      <joint name="root" type="free" damping="5"/>
      <inertial pos="0 0 0" mass="0.5" diaginertia="0.5 0.5 0.5"/>
      <geom name="puck" type="sphere" size="0.1"/>
      <site name="thrusters"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="forward" site="thrusters" gear="1 0 0 0 0 0"/>
    <motor name="left" site="thrusters" gear="0 1 0 0 0 0"/>
    <motor name="turn" site="thrusters" gear="0 0 0 0 0 1"/>
  </actuator>
</mujoco>
